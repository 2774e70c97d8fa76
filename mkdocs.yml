site_name: unprobe
site_description: Probe and erase concepts in transformer models.
site_dir: build/site
use_directory_urls: false
strict: true
validation:
  anchors: warn
theme:
  name: material
  font: false
  features: [navigation.sections, content.code.copy]
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            heading_level: 2
            show_root_heading: true
            show_root_full_path: false
            show_source: false
            show_bases: false
            merge_init_into_class: true
            docstring_options: {warnings: false}
markdown_extensions: [tables, pymdownx.superfences, {toc: {permalink: true}}]
hooks: [scripts/site_pages.py]
nav:
  - Start: index.md
  - Jobs:
      - Probe a concept: probing.md
      - Probe your own arrays: activations.md
      - Find heads and neurons: sites.md
      - Monitor a model: monitors.md
      - Probe pairs, spans and trees: relations.md
      - Erase a concept: erasers.md
      - Test whether the model uses it: amnesic.md
      - Test behaviour, and steer: behaviour.md
      - Check fairness: fairness.md
      - Export an erased model: export.md
      - Write it up: report.md
  - Reference:
      - Commands and study files: studies.md
      - Options: options.md
      - Python: api.md
      - Classes and functions: signatures.md
      - Result tables: tables.md
      - Corpora: corpora.md
      - Labels and groups: labels.md
      - Models: models.md
      - Clusters and GPUs: clusters.md
      - Performance: performance.md
      - File formats: compatibility.md
  - Methods:
      - Methods: methods.md
      - Findings: findings.md
  - Project:
      - Architecture: architecture.md
      - Changelog: changelog.md
      - Credits: credits.md
