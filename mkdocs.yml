site_name: gridnoise-gym
strict: true
exclude_docs: |
  images/*.py
  site.py
extra: { homepage: index.html } # where the logo leads; a folder has no page under file://
extra_css: [site.css]
hooks: [docs/site.py]
validation: { omitted_files: warn, unrecognized_links: warn, anchors: warn }
theme:
  name: material
  font: false
  features: [navigation.sections, navigation.footer, content.code.copy]
markdown_extensions: [tables, pymdownx.superfences, toc: { permalink: true, toc_depth: 3 }]
plugins:
  - search
  - offline # so that the site opens from a folder
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            extensions: [docs/site.py:PlainDefaults]
            heading_level: 3
            show_root_heading: true
            show_root_full_path: false
            show_source: false
            show_bases: false
            separate_signature: true
            merge_init_into_class: true
            members_order: source
            filters: ["!^_"]
            docstring_section_style: list
            docstring_options: { warnings: false }
nav:
  - Start: [Overview: index.md, tutorial.md, noise.md, benchmark.md, deep-benchmark.md, findings.md, claims.md]
  - Tasks: [pacman.md, mazes.md, breakout.md, pong.md, eaters.md, two-stage.md, loca.md, dsf.md]
  - Guides:
      - contexts.md
      - exact.md
      - review.md
      - agents.md
      - deep-rl.md
      - jax.md
      - curricula.md
      - own-agent.md
      - own-learner.md
      - own-maze-game.md
      - own-task.md
      - experiments.md
      - runs.md
      - human-data.md
      - studies.md
      - recruiting.md
      - gpu.md
  - Reference: [envs.md, api.md, formats.md, performance.md, glossary.md, development.md, CHANGELOG.md]
