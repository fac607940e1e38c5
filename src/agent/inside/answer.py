# This is the end of a script. `_holders.py` and the list `clues` come before it.
# ruff: noqa: F821

variables = {}
# Before 3.13, a look at a function's variables would keep their values alive.
for frame in sys._current_frames().values() if sys.version_info >= (3, 13) else ():
    while frame is not None:
        if frame.f_locals is not frame.f_globals:
            variables.update(frame.f_locals)
        frame = frame.f_back

answer = "\n".join(
    "{position}\t{root}\t{expression}".format(**named).replace("\n", " ") if named else ""
    for named in name(clues, {}, variables)
)
