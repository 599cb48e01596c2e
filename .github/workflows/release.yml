name: release

on:
  push:
    tags: ["v[0-9]*"]

permissions:
  contents: read

jobs:
  test:
    uses: ./.github/workflows/test.yml

  build:
    strategy:
      matrix:
        include:
          - { os: ubuntu-24.04, target: x86_64-unknown-linux-gnu }
          - { os: ubuntu-24.04, target: aarch64-unknown-linux-gnu }
          - { os: macos-15-intel, target: x86_64-apple-darwin }
          - { os: macos-15, target: aarch64-apple-darwin }
    runs-on: ${{ matrix.os }}
    timeout-minutes: 60
    env:
      TARGET: ${{ matrix.target }}
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - run: rustup toolchain install 1.94.0 --profile minimal && rustup default 1.94.0
      - run: scripts/release.sh dist "$TARGET"
      - name: Run a real apply after installing from the archive and from source
        if: matrix.target == 'x86_64-unknown-linux-gnu'
        run: .ci/run release
      - name: Run a real apply through the ARM build, under qemu
        if: matrix.target == 'aarch64-unknown-linux-gnu'
        run: .ci/run arm
      - name: Check that the tag is the version in Cargo.toml
        run: ls "dist/tfshim-${GITHUB_REF_NAME#v}-$TARGET.tar.gz"
      - uses: actions/upload-artifact@043fb46d1a93c77aae656e7c1c64a875d1fc6a0a # v7.0.1
        with:
          name: ${{ matrix.target }}
          path: dist/*.tar.gz
          if-no-files-found: error

  publish:
    needs: [test, build]
    runs-on: ubuntu-24.04
    timeout-minutes: 15
    permissions:
      contents: write
      id-token: write
      attestations: write
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
        with:
          path: dist
          merge-multiple: true
      - name: Add the installer, the formula and the checksums
        run: |
          home=$GITHUB_SERVER_URL/$GITHUB_REPOSITORY
          scripts/formula.sh "$home" "$home/releases/download/$GITHUB_REF_NAME" dist >dist/tfshim.rb
          cp install.sh dist/
          cd dist
          sha256sum tfshim-*.tar.gz install.sh >SHA256SUMS
      # GitHub attests a private repository's builds only on its Enterprise plan, and fails the step otherwise.
      - if: github.event.repository.visibility == 'public'
        uses: actions/attest-build-provenance@0f67c3f4856b2e3261c31976d6725780e5e4c373 # v4.1.1
        with:
          subject-path: dist/*
      - name: Publish, as a prerelease if the version has a suffix such as -rc.1
        run: |
          prerelease=false
          if [[ ${GITHUB_REF_NAME%%+*} == *-* ]]; then prerelease=true; fi
          gh release create "$GITHUB_REF_NAME" --verify-tag --generate-notes --prerelease="$prerelease" dist/*
        env:
          GH_TOKEN: ${{ github.token }}
