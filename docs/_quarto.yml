# The site that `make docs` builds. It mirrors the repository, so that one relative link serves both.
project:
  type: website
  output-dir: ../../_docs
  render: # Quarto takes a README only by its full name
    - "*.md"
    - "*.ipynb"
    - data/README.md
    - tests/fixtures/README.md
    - nbs/lib/core/README.md
    - nbs/lib/data/README.md
    - nbs/lib/features/README.md
    - nbs/lib/systems/README.md
    - nbs/lib/evaluation/README.md
    - nbs/lib/training/README.md
    - nbs/lib/reports/README.md
    - nbs/lib/apps/README.md
    - nbs/lib/jobs/README.md
    - nbs/lib/benchmark/README.md
    - nbs/lib/data/rules/README.md
    - nbs/lib/data/wording/README.md
    - nbs/lib/systems/aligned/README.md
    - nbs/lib/systems/baselines/README.md
    - nbs/lib/systems/chat/README.md
    - nbs/lib/systems/layers/README.md
    - nbs/lib/systems/sense/README.md
website:
  title: humancog
  search: { location: navbar, type: overlay }
  navbar:
    left:
      - { text: Guide, href: index.md }
      - text: Library
        menu:
          - { text: Core, href: nbs/lib/core/README.md }
          - { text: Data, href: nbs/lib/data/README.md }
          - { text: Features, href: nbs/lib/features/README.md }
          - { text: Systems, href: nbs/lib/systems/README.md }
          - { text: Evaluation, href: nbs/lib/evaluation/README.md }
          - { text: Training, href: nbs/lib/training/README.md }
          - { text: Reports, href: nbs/lib/reports/README.md }
          - { text: Apps, href: nbs/lib/apps/README.md }
          - { text: Jobs, href: nbs/lib/jobs/README.md }
          - { text: Benchmark, href: nbs/lib/benchmark/README.md }
          - { text: Python and shell, href: nbs/lib/api.ipynb }
  # Each room has its own side bar. One that lists every page would be rendered anew for every page.
  sidebar:
    - id: guide
      style: docked
      collapse-level: 2
      contents:
        - { text: Overview, href: index.md }
        - { section: The paper, contents: [{ auto: "nbs/paper/*.ipynb" }] }
        - nbs/index.ipynb
        - section: Experiments
          contents:
            - nbs/build.ipynb
            - nbs/extract.ipynb
            - nbs/train.ipynb
            - nbs/evaluate.ipynb
            - nbs/compare.ipynb
            - nbs/reproduce.ipynb
            - nbs/ground.ipynb
            - nbs/explore.ipynb
            - nbs/review.ipynb
            - nbs/benchmark.ipynb
        - { section: Manual, contents: [data/README.md, { auto: "docs/*.md" }, CONTRIBUTING.md, CHANGELOG.md] }
    - { id: core, style: docked, contents: [nbs/lib/core/README.md, { auto: "nbs/lib/core/**/*.ipynb" }] }
    - { id: data, style: docked, contents: [nbs/lib/data/README.md, { auto: "nbs/lib/data/**/*.ipynb" }] }
    - { id: features, style: docked, contents: [nbs/lib/features/README.md, { auto: "nbs/lib/features/**/*.ipynb" }] }
    - { id: systems, style: docked, contents: [nbs/lib/systems/README.md, { auto: "nbs/lib/systems/**/*.ipynb" }] }
    - { id: evaluation, style: docked, contents: [nbs/lib/evaluation/README.md, { auto: "nbs/lib/evaluation/**/*.ipynb" }] }
    - { id: training, style: docked, contents: [nbs/lib/training/README.md, { auto: "nbs/lib/training/**/*.ipynb" }] }
    - { id: reports, style: docked, contents: [nbs/lib/reports/README.md, { auto: "nbs/lib/reports/**/*.ipynb" }] }
    - { id: apps, style: docked, contents: [nbs/lib/apps/README.md, { auto: "nbs/lib/apps/**/*.ipynb" }] }
    - { id: jobs, style: docked, contents: [nbs/lib/jobs/README.md, { auto: "nbs/lib/jobs/**/*.ipynb" }] }
    - { id: benchmark, style: docked, contents: [nbs/lib/benchmark/README.md, { auto: "nbs/lib/benchmark/**/*.ipynb" }] }
    - { id: calls, style: docked, contents: [{ auto: "nbs/lib/*.ipynb" }] }
format:
  html:
    theme: cosmo
    css: docs/site.css
    toc: true
    code-overflow: wrap
    tbl-colwidths: false
    html-math-method: mathml
    grid: { body-width: 1000px, margin-width: 200px }
