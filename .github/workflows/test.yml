name: test

on:
  push:
    branches: [main]
    tags: ["v*"]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-latest
    # The tests' drivers come from Debian's packages.
    container: python:${{ matrix.python }}-bookworm
    timeout-minutes: 60
    strategy:
      matrix:
        # The tests' own libraries need 3.11. The `check` job tries the wheel on 3.10.
        python: ["3.11", "3.13"]
    steps:
      - uses: actions/checkout@v4
      - run: git config --global --add safe.directory "$PWD"
      - run: apt-get update && apt-get install --yes cmake
      - run: make test docs test-slow
      - run: make test-oldest
        if: matrix.python == '3.11'

  wheel:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.10"
      - run: python -m pip install build && python -m build
      - uses: actions/upload-artifact@v4
        with:
          name: wheel
          path: dist/*.whl

  check:
    needs: wheel
    runs-on: ${{ matrix.os }}
    timeout-minutes: 20
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, windows-latest, macos-latest]
    steps:
      - uses: actions/setup-python@v5
        with:
          python-version: ${{ matrix.os == 'ubuntu-latest' && '3.10' || '3.13' }}
      - uses: actions/download-artifact@v4
        with:
          name: wheel
      - name: Install lavapipe
        if: runner.os == 'Linux'
        run: sudo apt-get update && sudo apt-get install --yes libvulkan1 mesa-vulkan-drivers
      - name: Install MoltenVK
        if: runner.os == 'macOS'
        run: brew install vulkan-loader molten-vk
      # The loader ignores VK_DRIVER_FILES for an administrator, so the driver goes in the registry.
      - name: Install the loader and the SwiftShader that come with Chrome
        if: runner.os == 'Windows'
        shell: pwsh
        run: |
          $driver = Get-Item "$env:ProgramFiles\Google\Chrome\Application\*\vk_swiftshader_icd.json" | Select-Object -First 1
          Copy-Item (Join-Path $driver.DirectoryName vulkan-1.dll) "$env:SystemRoot\System32" -Force
          reg add HKLM\SOFTWARE\Khronos\Vulkan\Drivers /v $driver.FullName /t REG_DWORD /d 0 /f
      - run: python -m pip install "$(echo ./*.whl)[volumes]"
        shell: bash
      - run: vkops check

  release:
    if: startsWith(github.ref, 'refs/tags/')
    needs: [test, wheel]
    runs-on: ubuntu-latest
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          name: wheel
      - name: Attach the wheel to the tag's release
        env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
        run: |
          gh release view "$GITHUB_REF_NAME" || gh release create "$GITHUB_REF_NAME" --notes "See CHANGELOG.md."
          gh release upload "$GITHUB_REF_NAME" ./*.whl --clobber
