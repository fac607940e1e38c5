"""A FastAPI server with the faults that the variable FAULTS lists. Start it with `uvicorn api:app`."""

import asyncio
import ctypes
import functools
import os
import time
import uuid
from collections import OrderedDict

from fastapi import FastAPI, HTTPException
from fastapi.responses import StreamingResponse
from pydantic import BaseModel

FAULTS = os.environ.get("FAULTS", "").split(",")
app = FastAPI()
libc = ctypes.CDLL(None)
rejected = []
plans = {}
streams = {}
recent = OrderedDict()


class Job(BaseModel):
    length: int


@functools.lru_cache(maxsize=256)
def bounded_plan(length):
    return bytearray(512)


@app.get("/health")
async def health():
    return {"status": "ok"}


@app.get("/models")
def models():
    if "lost" in FAULTS:
        libc.malloc(4096)
    return {"models": ["mlp"]}


@app.post("/infer")
async def infer(job: Job):
    if "length" in FAULTS and job.length not in plans:
        plans[job.length] = bytearray(512)
    return {"steps": len(bounded_plan(job.length))}


@app.post("/embed")
async def embed(job: Job):
    """Remembers each request for a minute, which is no leak."""
    now = time.monotonic()
    recent[uuid.uuid4()] = now
    while next(iter(recent.values())) < now - 60:
        recent.popitem(last=False)
    return {"vector": [job.length] * 4}


@app.post("/models/{name}")
async def unknown(name: str):
    if "error" in FAULTS:
        rejected.append(bytearray(1024))
    raise HTTPException(404, f"there is no model {name}")


@app.post("/generate")
async def generate():
    async def tokens():
        key = uuid.uuid4()
        streams[key] = bytearray(2048)
        try:
            for token in range(3):
                yield f"data: {token}\n\n"
                await asyncio.sleep(0.002)
            del streams[key]
        finally:
            if "hang-up" not in FAULTS:
                streams.pop(key, None)

    return StreamingResponse(tokens(), media_type="text/event-stream")
