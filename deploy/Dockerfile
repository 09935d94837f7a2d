FROM python:3.15-slim
WORKDIR /src
COPY requirements.txt .
RUN pip install --no-cache-dir --require-hashes -r requirements.txt
COPY . .
RUN pip install --no-cache-dir --no-deps . \
    && UV_NO_CACHE=1 python -m cordonsite.supervisor.binaries \
    && rm -r /src \
    && apt-get update && apt-get install -y --no-install-recommends libgomp1 libexpat1 && rm -r /var/lib/apt/lists \
    && useradd --system --create-home --home-dir /data cordon
USER cordon
WORKDIR /data
ENV CORDON_DATA_DIR=/data PYTHONUNBUFFERED=1
EXPOSE 8000
ENTRYPOINT ["cordon"]
CMD ["up", "--host", "0.0.0.0"]
