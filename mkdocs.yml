site_name: vkops
site_description: Pooling, resizing and warping as Vulkan compute shaders
site_dir: build/site
strict: true
use_directory_urls: false  # So the site opens from a folder, with no server.
hooks: [tools/docs_site.py]
watch: [README.md, CHANGELOG.md, CONTRIBUTING.md, vkops]

theme:
  name: material
  font: false
  features: [content.code.copy, navigation.sections]

extra_css: [site.css]
plugins: [search]

markdown_extensions:
  - pymdownx.superfences
  - pymdownx.highlight
  - toc: {permalink: true}

validation:
  links:
    anchors: warn
  nav:
    omitted_files: warn
not_in_nav: examples/*

nav:
  - Start: README.md
  - recipes.md
  - Manual:
      - operators.md
      - vision.md
      - volumes.md
      - sampling.md
      - tensors.md
      - tensor-operations.md
      - pytorch.md
      - command-line.md
      - files.md
      - devices.md
      - gpu-report.md
      - performance.md
      - benchmarks/results.md
      - benchmarks/targets.md
  - Reference:
      - reference/vkops.md
      - reference/vkops.ndimage.md
      - reference/vkops.vision.md
      - reference/vkops.grad.md
      - reference/vkops.torch.md
      - reference/vkops.meta.md
      - reference/vkops.reference.md
      - reference/vkops.dask.md
  - Project:
      - architecture.md
      - CONTRIBUTING.md
      - CHANGELOG.md
      - Licence: LICENSE.md
