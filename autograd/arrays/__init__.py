"""What makes a Tensor an ndarray: methods, dispatch, exits, views and writes, parts and masks, copies."""
