FROM node:22-slim AS build
WORKDIR /build
COPY . .
# The file carries prebuilt SQLite addons, so nothing is compiled.
RUN npm ci --ignore-scripts && npm run build

FROM node:24-slim
COPY --from=build /build/dist/wakeline.cjs /usr/local/bin/wakeline
COPY --from=build /build/LICENSE /build/dist/THIRD_PARTY_LICENSES.txt /usr/local/share/doc/wakeline/
RUN install -d -o 1000 -g 1000 -m 700 /wakeline/data
# Mount a config at /wakeline/config.json. Its default dataDir is then the volume.
WORKDIR /wakeline
VOLUME /wakeline/data
USER 1000:1000
EXPOSE 8787
HEALTHCHECK --start-period=5m CMD ["node", "-e", "fetch('http://127.0.0.1:8787/healthz').then(({ ok }) => process.exit(ok ? 0 : 1))"]
ENTRYPOINT ["wakeline"]
CMD ["serve"]
