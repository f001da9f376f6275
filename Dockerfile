# One image for both bots:  docker run IMAGE quoter demo
# BASE needs Python 3.11 to 3.13 as `python3`, with `venv`.
ARG BASE=docker.io/library/python:3.13-slim

FROM ${BASE} AS build
RUN python3 -m venv /opt/uv && /opt/uv/bin/pip install --no-cache-dir uv==0.14.0
WORKDIR /source
ENV UV_PROJECT_ENVIRONMENT=/opt/botkit UV_COMPILE_BYTECODE=1 UV_NO_CACHE=1 UV_PYTHON_DOWNLOADS=never
COPY pyproject.toml uv.lock README.md ./
RUN /opt/uv/bin/uv sync --locked --no-dev --extra aws --extra postgres --no-install-project
COPY botkit botkit
COPY bots bots
RUN /opt/uv/bin/uv sync --locked --no-dev --extra aws --extra postgres --no-editable

FROM ${BASE}
COPY --from=build /opt/botkit /opt/botkit
RUN install -d -o 10001 -g 10001 -m 700 /state
ENV PATH=/opt/botkit/bin:$PATH XDG_STATE_HOME=/state
USER 10001:10001
WORKDIR /state
VOLUME /state
EXPOSE 3000
# Liveness only: a halted bot must stay up, to see its cancel through and to resume.
# It expects `start --port 3000`.
HEALTHCHECK --interval=30s --timeout=5s --start-period=30s \
    CMD ["python", "-c", "import urllib.request as r; r.urlopen('http://127.0.0.1:3000/healthz', timeout=4)"]
ENTRYPOINT ["botkit"]
CMD ["--help"]
