"""Serves a saved shield and its model: python examples/serve_shield.py FOLDER

It needs `pip install fastapi uvicorn`, and speaks the protocol of `--api json`.
"""

import argparse
from typing import Annotated

import uvicorn
from fastapi import Body, FastAPI, HTTPException

from textattack_bff import Shield

MOST_TEXTS = 64


def app_for(shield: Shield) -> FastAPI:
    app = FastAPI()

    # FastAPI runs a plain `def` in a pool of threads, which may all share one shield.
    @app.post("/")
    def score(texts: Annotated[list[str], Body(embed=True)]) -> list[dict[str, float] | None]:
        """Returns each text's scores by class. Do not let a text through whose answer is null."""
        if len(texts) > MOST_TEXTS:
            raise HTTPException(413, f"send at most {MOST_TEXTS} texts at once")
        return shield(texts)

    return app


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", help="where Shield.save wrote the shield")
    parser.add_argument("--port", type=int, default=8000)
    args = parser.parse_args()
    uvicorn.run(app_for(Shield.load(args.folder)), host="127.0.0.1", port=args.port)
