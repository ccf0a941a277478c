"""A stand-in, on the loopback, for the four APIs that agents speak. Its model makes given tool calls in turn."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

DONE = "all done"


def anthropic(call, name):
    block = {"type": "tool_use", "id": name, "name": call[0], "input": {}} if call else {"type": "text", "text": ""}
    delta = ({"type": "input_json_delta", "partial_json": json.dumps(call[1])} if call
             else {"type": "text_delta", "text": DONE})
    usage = {"input_tokens": 1, "output_tokens": 1}
    message = {"id": "msg_" + name, "type": "message", "role": "assistant", "model": "m", "content": [], "usage": usage}
    return [
        {"type": "message_start", "message": message},
        {"type": "content_block_start", "index": 0, "content_block": block},
        {"type": "content_block_delta", "index": 0, "delta": delta},
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": {"stop_reason": "tool_use" if call else "end_turn"}, "usage": usage},
        {"type": "message_stop"},
    ]


def responses(call, name):
    item = ({"type": "function_call", "call_id": name, "name": call[0], "arguments": json.dumps(call[1])} if call
            else {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": DONE}]})
    return [{"type": "response.output_item.done", "item": item}, {"type": "response.completed", "response": {"id": name}}]


def completions(call, name):
    def chunk(delta, reason):
        return {"id": name, "object": "chat.completion.chunk", "created": 1, "model": "m",
                "choices": [{"index": 0, "delta": delta, "finish_reason": reason}]}

    if not call:
        return [chunk({"role": "assistant", "content": DONE}, None), chunk({}, "stop")]
    tool = {"index": 0, "id": name, "type": "function", "function": {"name": call[0], "arguments": json.dumps(call[1])}}
    return [chunk({"role": "assistant", "tool_calls": [tool]}, None), chunk({}, "tool_calls")]


def gemini(call, name):
    part = {"functionCall": {"id": name, "name": call[0], "args": call[1]}} if call else {"text": DONE}
    return [{"candidates": [{"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}]}]


FORMATS = {"/messages": anthropic, "/responses": responses, "/completions": completions, ":streamGenerateContent": gemini}


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"])).decode()
        path = self.path.partition("?")[0]
        self.server.requests.append((path, str(self.headers), body))
        speak = next((speak for end, speak in FORMATS.items() if path.endswith(end)), None)
        if not speak:
            return self.send_error(404)

        # A request without the tools is a side job, such as finding a title.
        calls = self.server.calls if json.loads(body).get("tools") else []
        turn = sum(f"call_wsfs_{i}" in body for i in range(len(calls)))
        events = speak(calls[turn] if turn < len(calls) else None, f"call_wsfs_{turn}")
        lines = [(f"event: {event['type']}\n" if "type" in event else "") + f"data: {json.dumps(event)}\n\n" for event in events]
        text = "".join(lines) + "data: [DONE]\n\n" * (speak is completions)
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.send_header("Content-Length", str(len(text.encode())))
        self.end_headers()
        self.wfile.write(text.encode())

    def log_message(self, *arguments):
        pass


class ModelApi(ThreadingHTTPServer):
    """`calls` has (tool, arguments), and `requests` has (path, head, body)."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.calls, self.requests = [], []
        self.url = f"http://127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def close(self):
        self.shutdown()
        self.server_close()
