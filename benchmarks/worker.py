"""One library's process. It answers requests from run.py, one line of JSON each."""

import json
import resource
import sys
import time
from importlib.metadata import distributions

from contenders import CONTENDERS
from workloads import ALL

CHECKED_STEPS = 5


def serve(contender):
    step = None
    for line in sys.stdin:
        request, argument = json.loads(line)
        if request == "prepare":  # the result after the same steps, and the seconds that the first one took
            try:
                step, start = CONTENDERS[contender](ALL[argument]), time.perf_counter()
                results = step and [(step(), time.perf_counter() - start) for _ in range(CHECKED_STEPS)]
                answer = results and {"result": results[-1][0], "first": results[0][1]}
            except (NotImplementedError, AttributeError) as error:
                print(f"{contender} cannot run {argument}: {error}", file=sys.stderr)
                answer = None
        elif request == "time":  # seconds for a step, over about this many seconds
            step()
            count, start = 0, time.perf_counter()
            while (elapsed := time.perf_counter() - start) < argument:
                batch = 1 + count // 4
                for _ in range(batch):
                    step()
                count += batch
            answer = elapsed / count
        elif request == "memory":
            answer = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
        else:
            answer = {package.name.lower(): package.version for package in distributions()}
        print(json.dumps(answer), flush=True)


if __name__ == "__main__":
    sys.setrecursionlimit(10_000)  # micrograd and MyGrad recurse through the graph
    serve(sys.argv[1])
