site_name: valiter
site_dir: target/site
strict: true
use_directory_urls: false
hooks: [scripts/site_hook.py]
validation:
  omitted_files: warn
  anchors: warn

theme: { name: mkdocs, color_mode: auto, highlightjs: false, navigation_depth: 3 }

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [python]
          options:
            filters: ["!^_"]
            heading_level: 3
            inherited_members: true
            members_order: source
            separate_signature: true
            show_bases: false
            docstring_section_style: list
            docstring_options: { warnings: false }
            show_if_no_docstring: true
            show_root_heading: true
            show_root_full_path: false
            show_signature_annotations: true
            show_source: false

nav:
  - README.md
  - Guides: [for-analysts.md, for-researchers.md, for-teachers.md, coming-from.md, methods.md]
  - Models: [formats.md, models.md, rules.md, logs.md]
  - Solving: [solving.md, questions.md, bounds.md]
  - Learning:
      - training.md
      - defaults.md
      - evaluation.md
      - classical.md
      - rules-learning.md
      - environments.md
      - vectors.md
      - images.md
      - transfer.md
      - experiments.md
      - export.md
  - Reference: [settings.md, python.md, rust.md, performance.md, CHANGELOG.md]
  - Developing: [CONTRIBUTING.md, architecture.md]
