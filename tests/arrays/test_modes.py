"""A mode belongs to its block, and hooks nest."""

import asyncio
import contextvars
import signal
import threading
from contextlib import ExitStack

import numpy as np
import pytest

from autograd import Tensor, detect_nan, grad, gradcheck, no_grad

X = Tensor(2.0, requires_grad=True)


def records():
    return (X * X).requires_grad


def test_another_thread_records_meanwhile():
    seen = []
    with no_grad():
        for run in (lambda f: f(), contextvars.copy_context().run):  # the second is how free-threaded Python starts one
            thread = threading.Thread(target=run, args=(lambda: seen.append(records()),))
            thread.start()
            thread.join()
        assert not records()
    assert seen == [True, True]


def test_a_task_records_once_the_block_that_started_it_has_ended():
    async def later():
        before = records()
        await asyncio.sleep(0)
        return before, records()

    async def main():
        with no_grad():
            task = asyncio.create_task(later())
            await asyncio.sleep(0)
        return await task

    assert asyncio.run(main()) == (False, True)


def test_blocks_may_end_out_of_order():
    def suspended():
        with no_grad():
            yield

    first, second = suspended(), suspended()
    next(first), next(second), next(first, None)
    assert not records()
    next(second, None)
    assert records()


def test_one_block_can_be_entered_again_and_by_a_stack():
    block = no_grad()
    for _ in range(2):
        with ExitStack() as stack:
            with block:
                stack.enter_context(block)
            assert not records()
        assert records()


def _unrecorded():
    with no_grad():
        pass


@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="needs an interval timer")
@pytest.mark.parametrize("work", [_unrecorded, no_grad()(records), lambda: grad(np.sin)(1.0)])
def test_ctrl_c_leaves_recording_on(work):
    previous = signal.signal(signal.SIGALRM, signal.default_int_handler)
    try:
        for k in range(600):
            try:
                signal.setitimer(signal.ITIMER_REAL, 2e-5 + k * 1e-7)
                while True:
                    work()
            except KeyboardInterrupt:
                (X * X).backward()  # which needs recording on, and no transform under way
    finally:
        signal.signal(signal.SIGALRM, previous)
    assert X.grad > 0


def test_one_hook_does_not_switch_another_off():
    with detect_nan():
        assert gradcheck(lambda x: x * X, 1.0)
        with pytest.raises(FloatingPointError, match="log made nan"):
            gradcheck(lambda x: np.log(-x), 1.0)
