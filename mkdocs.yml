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
