"""A web service around an exported model. It imports no torch.

    surefoot export runs/banking77 --out model.onnx --target-accuracy 0.95
    python examples/web_service.py model.onnx 8000
    curl 127.0.0.1:8000/decide --json '[{"text": "Where is my card?"}]'

It takes a list of rows of a table or of texts, and has no authentication.
"""

import json
import sys

import pandas
import uvicorn
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.responses import JSONResponse
from starlette.routing import Route

import surefoot

MOST_BYTES, MOST_ROWS = 1_000_000, 1_000


def make_app(path):
    model = surefoot.load_onnx(path, threads=1)  # requests run side by side

    def answers(body):
        rows = json.loads(body)
        if not (isinstance(rows, list) and all(isinstance(row, dict) for row in rows)):
            raise ValueError("Send a list of objects, one a row.")
        if len(rows) > MOST_ROWS:
            raise ValueError(f"Send at most {MOST_ROWS} rows at a time.")
        table = model.decide(pandas.DataFrame(rows))
        return table.drop(columns=[f"prob_{name}" for name in model.classes]).to_dict("records")

    async def decide(request):
        body = b""
        async for chunk in request.stream():
            if len(body := body + chunk) > MOST_BYTES:
                return JSONResponse({"error": f"Send at most {MOST_BYTES} bytes."}, 413)
        try:
            return JSONResponse(await run_in_threadpool(answers, body))
        except ValueError as error:  # surefoot.InputError is one
            return JSONResponse({"error": str(error)}, 400)

    return Starlette(routes=[Route("/decide", decide, methods=["POST"])])


if __name__ == "__main__":
    uvicorn.run(make_app(sys.argv[1]), host="127.0.0.1", port=int(sys.argv[2]))
