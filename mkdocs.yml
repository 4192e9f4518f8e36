site_name: harness
site_description: Energy, latency, size and accuracy of spiking networks on Loihi 2 and GPUs
site_dir: build/site
use_directory_urls: false # The built site then opens from a folder, with no server.
strict: true
validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn
exclude_docs: |
  /_site/
not_in_nav: |
  /project/
hooks:
  - docs/_site/project_links.py
  - docs/_site/reference.py
theme:
  name: material
  font: false
  features: [content.code.copy, navigation.footer, navigation.sections]
markdown_extensions:
  - md_in_html
  - toc:
      permalink: true
  - pymdownx.superfences:
      custom_fences:
        - name: mermaid
          class: mermaid
          format: !!python/name:pymdownx.superfences.fence_code_format

nav:
  - Start here: README.md
  - Tutorials:
      - tutorials/cost-your-model.md
      - tutorials/make-it-cheaper.md
      - tutorials/find-a-network.md
      - tutorials/make-a-table.md
  - Background:
      - ideas.md
      - glossary.md
  - How to:
      - how-to/use-your-data.md
      - how-to/lower-energy.md
      - how-to/measure-on-a-gpu.md
      - how-to/run-in-lava.md
      - how-to/run-on-a-chip.md
  - Networks and data:
      - modules.md
      - public-models.md
      - counts.md
      - relu-networks.md
      - networks.md
      - converting.md
      - data.md
      - recordings.md
  - Profiling:
      - profiling.md
      - deployments.md
      - tasks.md
      - simulator.md
      - cost-model.md
      - mapping.md
      - validation.md
      - measuring.md
      - boards.md
      - hardware.md
  - Search and training:
      - optimising.md
      - search.md
      - pareto.md
      - training.md
      - training-through-time.md
      - energy.md
      - scores.md
      - scaling.md
  - Results:
      - comparing.md
      - tables.md
      - baselines.md
      - records.md
  - Reference:
      - reference/commands.md
      - python.md
      - reference/python.md
  - Contributing:
      - contributing.md
      - architecture.md
