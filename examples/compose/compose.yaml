services:
  gitea:
    image: gitea/gitea:1.25-rootless
    restart: unless-stopped
    ports: ["127.0.0.1:3000:3000"]
    volumes:
      - gitea-data:/var/lib/gitea
      - gitea-config:/etc/gitea

  wakeline:
    build: ../..
    restart: unless-stopped
    depends_on: [gitea]
    # The owner of Gitea's files.
    user: "1000:1000"
    ports: ["127.0.0.1:8787:8787"]
    volumes:
      - ./config.json:/wakeline/config.json:ro
      - wakeline-data:/wakeline/data
      # The whole folder, and not read-only: a reader of a WAL database writes to the -shm file beside it.
      - gitea-data:/gitea

volumes:
  gitea-data:
  gitea-config:
  wakeline-data:
