site_name: jaxreg
strict: true
exclude_docs: "*.py"
hooks: [docs/pages.py]
validation:
  omitted_files: warn
  anchors: warn
  unrecognized_links: warn
not_in_nav: source/
extra_css: [wide.css]
theme:
  name: material
  font: false
  features: [content.code.copy, navigation.sections]
markdown_extensions:
  - pymdownx.superfences
  - toc: { permalink: true }
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            extensions: [docs/docstrings.py]
            docstring_options: { warn_missing_types: false, warn_unknown_params: false }
            docstring_section_style: list
            filters: ["!^_", "!^(setup|tree_.*|set_view)$", "^__call__$"]
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_if_no_docstring: true
            show_source: false
nav:
  - Getting started:
      - index.md
      - quickstart.md
      - Which regularizer?: evidence.md
      - moving.md
  - Guides:
      - transformers.md
      - dropout.md
      - uncertainty.md
      - Normalization: normalization.md
      - Penalties: penalties.md
      - Losses: losses.md
      - augmentation.md
      - learned-augmentation.md
      - stopping.md
      - Model selection: model-selection.md
      - scalers.md
      - ensembles.md
  - In practice:
      - selecting.md
      - chains.md
      - randomness.md
      - meshes.md
      - porting-deit.md
      - known-results.md
      - contracts.md
      - limits.md
      - contributing.md
  - Speed:
      - Method: speed/README.md
      - On an accelerator: speed/accelerator.md
      - Dropout: speed/dropout.md
      - Attention: speed/attention.md
      - Normalization: speed/normalization.md
      - Losses: speed/losses.md
      - Augmentation: speed/augment.md
      - Optimizers: speed/optimizers.md
      - Model selection: speed/selection.md
  - Reference:
      - api/jaxreg.md
      - api/select.md
      - api/optim.md
      - api/augment.md
      - api/validation.md
      - api/ensemble.md
      - api/linen.md
      - api/nnx.md
