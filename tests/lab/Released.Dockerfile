# The last release's code on today's layers. Its own Dockerfile would cost each guest minutes to unpack.
FROM dependencies AS package
COPY . .
RUN /opt/autoheal/bin/pip install --no-cache-dir --constraint constraints.txt --root /package '.[notify]'

FROM system
COPY --from=dependencies /opt/autoheal /opt/autoheal
COPY --from=package /package/opt/autoheal /opt/autoheal
ENV PATH=/opt/autoheal/bin:/usr/local/bin:/usr/bin:/bin:/usr/sbin HOME=/tmp PYTHONUNBUFFERED=1
USER 65532:65532
