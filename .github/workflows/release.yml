name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

defaults:
  run:
    shell: bash

jobs:
  ci:
    uses: ./.github/workflows/ci.yml

  build:
    needs: ci
    strategy:
      matrix:
        include:
          - { arch: amd64, runner: ubuntu-24.04 }
          - { arch: arm64, runner: ubuntu-24.04-arm }
    runs-on: ${{ matrix.runner }}
    permissions:
      contents: read
      packages: write
    env:
      ARCH: ${{ matrix.arch }}
      GH_TOKEN: ${{ github.token }}
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - name: Build and push the image, if the tag is its version
        run: |
          version=${GITHUB_REF_NAME#v}
          image=ghcr.io/${GITHUB_REPOSITORY,,}:$version-$ARCH
          docker build --tag "$image" \
            --label "org.opencontainers.image.source=$GITHUB_SERVER_URL/$GITHUB_REPOSITORY" .
          test "$(docker run --rm "$image" --version)" = "undangle $version"
          test "$(docker image inspect --format '{{.Size}}' "$image")" -lt 20000000
          docker login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$GH_TOKEN"
          docker push "$image"

  macos:
    needs: ci
    runs-on: macos-15
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - run: rustup toolchain install 1.95 --profile minimal --target x86_64-apple-darwin && rustup default 1.95
      - name: Build for both architectures
        run: |
          cargo build --locked --release --package undangle --target aarch64-apple-darwin --target x86_64-apple-darwin
          mkdir macos
          cp target/aarch64-apple-darwin/release/undangle macos/arm64
          cp target/x86_64-apple-darwin/release/undangle macos/amd64
          test "$(macos/arm64 --version)" = "undangle ${GITHUB_REF_NAME#v}"
      - uses: actions/upload-artifact@v4
        with:
          name: macos
          path: macos

  publish:
    needs: [build, macos]
    runs-on: ubuntu-24.04
    permissions:
      contents: write
      packages: write
    env:
      GH_TOKEN: ${{ github.token }}
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - run: rustup toolchain install 1.95 --profile minimal && rustup default 1.95
      - uses: actions/download-artifact@v4
        with:
          name: macos
          path: macos
      - name: Build the files and publish them
        run: |
          version=${GITHUB_REF_NAME#v}
          repository=ghcr.io/${GITHUB_REPOSITORY,,}
          image=$repository:$version
          docker login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$GH_TOKEN"
          docker cp "$(docker create --platform linux/arm64 "$image-arm64"):/undangle" "$RUNNER_TEMP"
          chmod +x macos/*
          cargo xtask dist --image "$repository" --binary "linux/arm64=$RUNNER_TEMP/undangle" \
            --binary darwin/arm64=macos/arm64 --binary darwin/amd64=macos/amd64 \
            --url "$GITHUB_SERVER_URL/$GITHUB_REPOSITORY/releases/download/$GITHUB_REF_NAME"
          docker buildx imagetools create --tag "$image" "$image-amd64" "$image-arm64"
          gh release create "$GITHUB_REF_NAME" --verify-tag --generate-notes dist/*
