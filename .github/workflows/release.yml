name: Release

on:
  push:
    tags: ['v*']

permissions:
  contents: read

defaults:
  run:
    shell: bash

jobs:
  build:
    strategy:
      matrix:
        include:
          - { platform: linux-x64-gnu, os: ubuntu-24.04 }
          - { platform: linux-x64-musl, os: ubuntu-24.04 }
          - { platform: linux-arm64-gnu, os: ubuntu-24.04-arm }
          - { platform: linux-arm64-musl, os: ubuntu-24.04 }
          - { platform: darwin-x64, os: macos-15 }
          - { platform: darwin-arm64, os: macos-15 }
          - { platform: win32-x64, os: windows-2025 }
    runs-on: ${{ matrix.os }}
    env:
      PLATFORM: ${{ matrix.platform }}
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-node@v5
        with:
          node-version: 24
      - name: The tag must be the version
        run: test "$GITHUB_REF_NAME" = "v$(node -p "require('./package.json').version")"
      - run: |
          rustup update stable --no-self-update
          rustup target add "$(node -p "require('./npm/platform.js').TARGETS[process.env.PLATFORM]")"
      - if: runner.os == 'Linux'
        run: |
          python3 -m venv "$RUNNER_TEMP/zig"
          "$RUNNER_TEMP/zig/bin/pip" install cargo-zigbuild==0.24.1 ziglang==0.17.1
          echo "$RUNNER_TEMP/zig/bin" >> "$GITHUB_PATH"
      - run: node scripts/build.js --for "$PLATFORM"
      - name: Nothing may need a glibc newer than 2.17
        if: endsWith(matrix.platform, '-gnu')
        run: |
          newest=$(readelf --version-info "npm/$PLATFORM"/agent-mail* | grep -o 'GLIBC_[0-9.]*' | sort -V | tail -n 1)
          test "$(printf '%s\n' "$newest" GLIBC_2.17 | sort -V | tail -n 1)" = GLIBC_2.17
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.platform }}
          path: npm/${{ matrix.platform }}/agent-mail*
          if-no-files-found: error

  pack:
    needs: build
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-node@v5
        with:
          node-version: 24
      - uses: actions/download-artifact@v5
        with:
          path: npm
          pattern: '*-*'
      - name: Pack all seven, or refuse
        run: node scripts/pack.js dist
      - uses: actions/upload-artifact@v4
        with:
          name: dist
          path: dist
          if-no-files-found: error

  test:
    needs: pack
    uses: ./.github/workflows/smoke.yml

  publish:
    needs: test
    runs-on: ubuntu-24.04
    permissions:
      contents: write
      id-token: write
    steps:
      - uses: actions/setup-node@v5
        with:
          node-version: 24
      - uses: actions/download-artifact@v5
        with:
          name: dist
      - name: Publish the platforms, then the package that depends on them
        env:
          NPM_TOKEN: ${{ secrets.NPM_TOKEN }}
        run: |
          registry=$(npm config get registry)
          [ -z "$NPM_TOKEN" ] || npm config set "${registry#https:}:_authToken" "$NPM_TOKEN"
          case $GITHUB_REF_NAME in *-*) tag=next ;; *) tag=latest ;; esac
          for tarball in ./platforms/*.tgz ./main/*.tgz; do
            spec=$(tar -xOf "$tarball" package/package.json | jq -r '.name + "@" + .version')
            # A rerun goes on from where a failed run stopped.
            [ -n "$(npm view "$spec" version 2>/dev/null)" ] || npm publish "$tarball" --provenance --access public --tag "$tag"
          done
      - name: Attach the executables
        env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
        run: |
          (cd executables && sha256sum agent-mail-* > SHA256SUMS)
          case $GITHUB_REF_NAME in *-*) early=true ;; *) early=false ;; esac
          gh release view "$GITHUB_REF_NAME" || gh release create "$GITHUB_REF_NAME" --generate-notes --prerelease="$early"
          gh release upload "$GITHUB_REF_NAME" executables/* --clobber
      - name: Wait until the registry serves it
        run: |
          spec=$(tar -xOf main/*.tgz package/package.json | jq -r '.name + "@" + .version')
          for _ in $(seq 60); do
            [ -z "$(npm view "$spec" version --prefer-online 2>/dev/null)" ] || exit 0
            sleep 10
          done
          exit 1

  published:
    needs: publish
    uses: ./.github/workflows/smoke.yml
    with:
      version: ${{ github.ref_name }}
