"""The executors of a `local-cluster` that this process has started."""

import psutil


def kill_an_executor() -> int:
    """With SIGKILL. Returns its process id."""
    executor = next(
        child
        for child in psutil.Process().children(recursive=True)
        if _runs(child, "CoarseGrainedExecutorBackend")
    )
    executor.kill()
    return int(executor.pid)


def cpu_seconds() -> float:
    """Of this process and all below it: the driver's JVM, the executors and their Python workers."""
    seconds = 0.0
    for process in (psutil.Process(), *psutil.Process().children(recursive=True)):
        try:
            seconds += sum(process.cpu_times()[:4])  # with its children that have ended
        except psutil.NoSuchProcess:
            continue
    return seconds


def _runs(process: psutil.Process, program: str) -> bool:
    try:
        return any(word.endswith(program) for word in process.cmdline())
    except psutil.NoSuchProcess:
        return False
