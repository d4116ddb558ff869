site_name: gluonts-eval
site_dir: build/site
use_directory_urls: false
theme:
  name: readthedocs
  highlightjs: false
  navigation_depth: 2
validation:
  omitted_files: warn
  anchors: warn
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            show_root_heading: true
            show_root_full_path: false
            show_source: false
            show_bases: false
            members_order: alphabetical
            filters: ["!^_", "!^(chunks|take|column|each_training|contents)$"]
            docstring_options:
              warnings: false
nav:
  - Home: index.md
  - Ten minutes:
      - An existing script: tutorial-script.md
      - An experiment: tutorial-experiment.md
      - A crypto desk: tutorial-desk.md
  - Judging forecasts: [calibration.md, results.md, comparing.md, risk.md, daily.md]
  - Getting forecasts: [backtests.md, models.md, gluonts.md, panels.md, files.md]
  - Reference: [command.md, reference.md, methods.md, formats.md, benchmarks.md, architecture.md]
