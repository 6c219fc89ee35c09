site_name: opencl-tuner
strict: true

theme:
  name: readthedocs
extra_css: [style.css]

# With `strict`, each of these fails the build.
validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            filters: public # the names in __all__
            show_if_no_docstring: true
            show_root_heading: true
            show_source: false
            show_labels: false
            annotations_path: source
            separate_signature: true
            show_signature_annotations: true
            merge_init_into_class: true

nav:
  - Home: index.md
  - Start:
      - start/install.md
      - Tutorial: start/tutorial.md
  - How-to guides:
      - how-to/built-in-kernels.md
      - how-to/layers.md
      - how-to/own-kernel.md
      - how-to/edit.md
      - how-to/kernel-tuner.md
      - how-to/own-kernel-in-cpp.md
      - how-to/other-devices.md
      - how-to/objectives.md
      - how-to/record.md
      - how-to/models.md
      - how-to/clblast.md
      - how-to/remote.md
      - how-to/fleet.md
      - how-to/gate.md
      - how-to/report.md
      - how-to/databases.md
  - Reference:
      - reference/cli.md
      - reference/tune-source.md
      - reference/definitions.md
      - reference/runtime.md
      - reference/api.md
      - reference/cpp.md
      - Built-in kernels:
          - Overview: reference/kernels/index.md
          - reference/kernels/convgemm.md
          - reference/kernels/conv_transpose.md
          - reference/kernels/gemm.md
          - reference/kernels/gemm_quantized.md
          - reference/kernels/matrix_units.md
          - reference/kernels/subgroups.md
          - reference/kernels/layout.md
          - reference/kernels/elementwise.md
      - reference/clblast.md
      - reference/onnx.md
      - reference/recordings.md
      - reference/devices.md
      - reference/formats.md
      - reference/database.md
      - reference/limits.md
      - reference/glossary.md
  - Explanation:
      - explanation/search.md
      - explanation/selectors.md
      - explanation/correctness.md
      - explanation/timing.md
      - explanation/gate.md
      - explanation/trust.md
      - architecture.md
      - benchmarks.md
