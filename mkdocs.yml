site_name: eegdx
site_description: Predict psychiatric diagnoses and symptom ratings from EEG, with leak and confound controls
use_directory_urls: false # So that the pages also open from the disk.
exclude_docs: |
  *.py
  __pycache__/
hooks: [docs/hooks/reference.py]
validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn
theme:
  name: material
  font: false # The pages fetch nothing from other servers.
  features: [navigation.tabs, navigation.indexes, navigation.footer, content.code.copy, search.highlight]
extra_css: [reference/tables.css]
markdown_extensions:
  - attr_list
  - tables
  - pymdownx.superfences
  - toc:
      permalink: true
      toc_depth: 3
      slugify: !!python/object/apply:pymdownx.slugs.slugify {kwds: {case: lower}} # The anchors that GitHub makes.
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            heading_level: 3
            show_root_heading: true
            show_root_full_path: false
            filters: ["!^_"]
            docstring_section_style: list
            show_source: false
            show_labels: false
            show_bases: false
            separate_signature: true
            merge_init_into_class: true
            members_order: source
nav:
  - Guide:
      - index.md
      - guide/tutorial.md
      - guide/data.md
      - guide/conclusion.md
      - guide/networks.md
      - guide/labs.md
      - guide/paper.md
      - guide/how-do-i.md
  - Methods:
      - From recordings to features:
          - methods/cleaning.md
          - methods/audit.md
          - methods/features.md
          - methods/evoked.md
      - Models:
          - methods/tabular.md
          - methods/networks.md
          - methods/encoders.md
      - Judging a model:
          - methods/evaluation.md
          - methods/grade.md
          - methods/confounds.md
          - methods/clinical.md
          - methods/attribution.md
          - methods/explanations.md
      - Further analyses:
          - methods/differences.md
          - methods/robustness.md
          - methods/treatment.md
      - New people:
          - methods/labs.md
          - methods/norms.md
      - Measurements:
          - methods/results.md
          - methods/validity.md
          - methods/simulation.md
          - methods/performance.md
      - The four papers:
          - methods/papers/confound.md
          - methods/papers/marker.md
          - methods/papers/gsts.md
          - methods/papers/emdd.md
  - Reference:
      - reference/commands.md
      - reference/configs.md
      - reference/settings.md
      - reference/classes.md
      - reference/files.md
      - reference/python.md
      - Input:
          - reference/cohorts.md
          - reference/recordings.md
          - reference/review.md
      - Running and sharing:
          - reference/training.md
          - reference/tracking.md
          - reference/scaling.md
          - reference/report.md
      - architecture.md
