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
      - glossary.md
  - Getting forecasts: [gluonts.md, files.md, panels.md, backtests.md, models.md, training.md, runs.md]
  - Judging them: [results.md, metrics.md, which-test.md, where-it-fails.md, report.md, papers.md]
  - Using them: [command.md, recalibration.md, portfolios.md, daily.md, monitoring.md]
  - Reference: [api.md, reference.md, methods.md, benchmarks.md, architecture.md]
