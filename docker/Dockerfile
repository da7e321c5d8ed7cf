# The image of compose.yaml. By itself it runs `dpa up` on one workspace. From the repository's root:
#   docker build -f docker/Dockerfile -t dpa .
#   docker run --init -p 127.0.0.1:8080:8080 -p 127.0.0.1:5000:5000 -p 127.0.0.1:8000:8000 -v dpa:/workspace dpa
FROM python:3.11.13-slim-bookworm

RUN pip install --no-cache-dir uv==0.14.0

# Dependencies come first, so that a change of code does not install them again.
WORKDIR /source
COPY pyproject.toml constraints.txt ./
RUN uv pip install --system --no-cache --compile-bytecode --constraints constraints.txt -r pyproject.toml \
    --extra celery --extra postgres --extra redis --extra s3
COPY . .
RUN uv pip install --system --no-cache --compile-bytecode --no-deps .

RUN useradd --create-home --uid 1000 dpa && install -d -o dpa -g dpa /workspace
USER dpa
ENV DPA_HOME=/workspace HF_HOME=/workspace/.huggingface NUMBA_CACHE_DIR=/workspace/.numba
# The image has no git, of which MLflow would warn at length whenever it looks for a commit.
ENV GIT_PYTHON_REFRESH=quiet
WORKDIR /workspace
VOLUME /workspace
EXPOSE 8080 5000 8000

# A published port reaches only a server that listens on the container's own interface.
CMD ["sh", "-c", "dpa init && exec dpa up --host 0.0.0.0"]
