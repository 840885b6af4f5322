# Pushing a tag such as v0.1.0 publishes the image, the installer and the chart.
# It needs the variables IMAGE_REGISTRY (a host) and IMAGE_NAME (a path in it), and the secrets
# REGISTRY_USERNAME and REGISTRY_PASSWORD.
name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  release:
    runs-on: ubuntu-latest
    permissions:
      contents: write
    env:
      REGISTRY: ${{ vars.IMAGE_REGISTRY }}
      NAME: ${{ vars.IMAGE_NAME }}
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
          fetch-depth: 0  # the upgrade test unpacks the released commit
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - run: make lint test test-resilience
      - name: Make the installer and the chart
        run: |
          .venv/bin/python -m manifests.release "$GITHUB_REF_NAME" "$REGISTRY" "$NAME" dist
          helm package dist/chart --destination dist
          echo "IMAGE=$REGISTRY/$NAME:${GITHUB_REF_NAME#v}" >> "$GITHUB_ENV"
      - uses: docker/setup-qemu-action@v3
      - uses: docker/setup-buildx-action@v3
      - uses: docker/login-action@v3
        with:
          registry: ${{ vars.IMAGE_REGISTRY }}
          username: ${{ secrets.REGISTRY_USERNAME }}
          password: ${{ secrets.REGISTRY_PASSWORD }}
      - run: docker buildx build --platform linux/amd64,linux/arm64 --tag "$IMAGE" --push .
      - name: Publish the release
        env:
          GH_TOKEN: ${{ github.token }}
        run: gh release create "$GITHUB_REF_NAME" --generate-notes dist/*.yaml dist/*.tgz
