# Publishes the image, the chart and the wheels when a tag such as v0.2.0 is pushed.
#
# The repository needs these settings:
# - The variable REGISTRY is the host of the registry for the image and the chart. They go under the name of the
#   repository's owner, unless the variable REGISTRY_PATH gives another path.
# - The secrets REGISTRY_USERNAME and REGISTRY_PASSWORD log in to it. For GitHub's own registry, set the variable
#   REGISTRY_TAKES_GITHUB_TOKEN to true instead.
# - On the Python package index, the projects rota and rota-sdk trust this workflow, in the environment "release".
name: release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  build:
    runs-on: ubuntu-24.04
    timeout-minutes: 15
    outputs:
      version: ${{ steps.plan.outputs.version }}
      image: ${{ steps.plan.outputs.image }}
      charts: ${{ steps.plan.outputs.charts }}
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - name: Check the tag and the settings
        id: plan
        env:
          REGISTRY: ${{ vars.REGISTRY }}
          REGISTRY_PATH: ${{ vars.REGISTRY_PATH }}
          HAS_REGISTRY_LOGIN: >-
            ${{ vars.REGISTRY_TAKES_GITHUB_TOKEN == 'true'
            || (secrets.REGISTRY_USERNAME != '' && secrets.REGISTRY_PASSWORD != '') }}
        run: .github/scripts/plan-release >>"$GITHUB_OUTPUT"
      - run: make wheels
      - name: Try the wheels in a clean environment
        run: |
          python -m venv "$RUNNER_TEMP/clean"
          "$RUNNER_TEMP/clean/bin/pip" install --quiet dist/wheels/*.whl
          test "$("$RUNNER_TEMP/clean/bin/rota" version)" = "rota ${GITHUB_REF_NAME#v}"
          "$RUNNER_TEMP/clean/bin/rota" validate -f examples/hello.yaml
          "$RUNNER_TEMP/clean/bin/python" -I -c "import rota_client, rota_sdk"
      - uses: azure/setup-helm@v4
      - name: Package the chart
        env:
          IMAGE: ${{ steps.plan.outputs.image }}
          VERSION: ${{ steps.plan.outputs.version }}
        run: .github/scripts/package-chart "$IMAGE" "$VERSION" dist/chart
      - uses: actions/upload-artifact@v4
        with:
          name: dist
          path: dist
          if-no-files-found: error

  test:
    needs: build
    uses: ./.github/workflows/test.yml

  image-and-chart:
    needs: [build, test]
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    permissions:
      contents: read
      packages: write
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: docker/setup-qemu-action@v3
      - uses: docker/setup-buildx-action@v3
      # Helm uses this login too.
      - uses: docker/login-action@v3
        with:
          registry: ${{ vars.REGISTRY }}
          username: ${{ vars.REGISTRY_TAKES_GITHUB_TOKEN == 'true' && github.actor || secrets.REGISTRY_USERNAME }}
          password: ${{ vars.REGISTRY_TAKES_GITHUB_TOKEN == 'true' && github.token || secrets.REGISTRY_PASSWORD }}
      - uses: docker/build-push-action@v6
        with:
          context: .
          platforms: linux/amd64,linux/arm64
          ulimit: nofile=4096:4096
          tags: ${{ needs.build.outputs.image }}:${{ needs.build.outputs.version }}
          labels: |
            org.opencontainers.image.source=${{ github.server_url }}/${{ github.repository }}
            org.opencontainers.image.revision=${{ github.sha }}
          push: true
      - uses: actions/download-artifact@v4
        with:
          name: dist
          path: dist
      - uses: azure/setup-helm@v4
      - name: Push the chart, now that its image exists
        env:
          CHARTS: ${{ needs.build.outputs.charts }}
        run: helm push dist/chart/*.tgz "$CHARTS"

  # A wheel cannot be replaced once it is published, so the wheels go after the image and the chart.
  wheels:
    needs: image-and-chart
    runs-on: ubuntu-24.04
    timeout-minutes: 15
    environment: release
    permissions:
      id-token: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          name: dist
          path: dist
      - uses: pypa/gh-action-pypi-publish@release/v1
        with:
          packages-dir: dist/wheels
          # A second try of this job must get past a wheel that the first try published.
          skip-existing: true
