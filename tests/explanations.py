"""Evidence records, and a local stand-in for an OpenAI-compatible server."""

import json
import threading
from contextlib import contextmanager, suppress
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np

from eegdx.analyses.narration.grammar import assemble, claims
from eegdx.analyses.narration.record import Evidence, Item, risk_band

BIOMARKERS = {
    "absolute theta power over the frontal region": "µV²",
    "relative alpha power over the whole scalp": "fraction",
    "(delta + theta)/(alpha + beta) power ratio over the whole scalp": "",
    "Hjorth mobility over the whole scalp": "1/s",
    "alpha asymmetry between the hemispheres": "ln ratio",
    "mean alpha frequency over the occipital region": "Hz",
}


def make_evidence(seed, n_items=None):
    """Any two items differ in name, value, direction and dimension."""
    rng = np.random.default_rng(seed)
    n_items = rng.integers(4) if n_items is None else n_items
    probability = float(rng.random())
    alignment = "linked" if n_items == 3 else str(rng.choice(["linked", "none_survived", "off"]))
    items = [
        Item(
            biomarker=name,
            value=float(rng.choice([-1, 1]) * rng.uniform(1, 9) * 10.0**power),
            unit=BIOMARKERS[name],
            direction=direction,
            control_range=(0.1, 0.2),
            dimension=dimension if alignment == "linked" else None,
            attribution=float(np.sign(probability - 0.5) * 10 ** rng.uniform(-7, 1)),
        )
        for name, power, direction, dimension in zip(
            rng.permutation(list(BIOMARKERS)).tolist()[:n_items],
            rng.permutation(np.arange(-8, 9)),
            rng.permutation(["below", "within", "above"]).tolist(),
            rng.permutation(512).tolist(),
            strict=False,
        )
    ]
    return Evidence(
        probability=probability,
        band=risk_band(probability, (0.3, 0.7)),
        thresholds=(0.3, 0.7),
        items=tuple(items),
        opposing=int(rng.integers(3)),
        strength=str(rng.choice(["weak", "moderate", "strong"])) if items else "insufficient",
        epochs=60,
        passed=int(rng.integers(1, 60)) if n_items == 3 or rng.random() < 0.8 else None,
        alignment=alignment,
        random_encoder=bool(rng.random() < 0.3),
    )


def any_wording(evidence, seed):
    rng = np.random.default_rng(seed)
    return assemble((claim.part, str(rng.choice(claim.wordings()))) for claim in claims(evidence))


def swapped(evidence, *fields):
    first, second, third = evidence.items
    exchanged = [replace(a, **{f: getattr(b, f) for f in fields}) for a, b in ((first, second), (second, first))]
    return replace(evidence, items=(*exchanged, third))


def with_first(evidence, **changes):
    return replace(evidence, items=(replace(evidence.items[0], **changes), *evidence.items[1:]))


def completion(content):
    return 200, json.dumps({"choices": [{"message": {"role": "assistant", "content": content}}]})


def follow_schema(body):
    """As a server with structured output does. It takes the last wording, which is never the template's."""
    if "response_format" not in body:
        return completion("The risk is high.")
    sentences = body["response_format"]["json_schema"]["schema"]["properties"]
    return completion(json.dumps({key: sentence["enum"][-1] for key, sentence in sentences.items()}))


@contextmanager
def chat_server(answer):
    """Yields its address, and each request's (path, headers, body). `answer(body)` gives status, text, Retry-After."""
    requests = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            requests.append((self.path, self.headers, body))
            status, text, *waits = answer(body)
            with suppress(ConnectionError):
                self.send_response(status)
                self.send_header("Location", "/elsewhere")
                for wait in waits:
                    self.send_header("Retry-After", wait)
                self.end_headers()
                self.wfile.write(text.encode())

        def log_message(self, *arguments):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/v1", requests
        finally:
            server.shutdown()
