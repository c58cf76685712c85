# Publishes the site, and the notebooks that its "Open in Colab" links open. See docs/site.md.
name: Site

on:
  push:
    branches: [main]
  workflow_dispatch:

concurrency: site

jobs:
  publish:
    runs-on: ubuntu-latest
    permissions:
      contents: write
      pages: write
      id-token: write
    environment:
      name: github-pages
      url: ${{ steps.pages.outputs.page_url }}
    steps:
      - uses: actions/checkout@v5
      - uses: denoland/setup-deno@v2
        with:
          deno-version: 2.9.6
      - name: Build the site
        env:
          TOOLTUTOR_REPOSITORY: ${{ github.server_url }}/${{ github.repository }}
          MODEL_URL: ${{ vars.MODEL_URL }}
        run: deno task site --model "$MODEL_URL"
      - name: Replace the colab branch with the Colab edition
        env:
          GIT_INDEX_FILE: ${{ runner.temp }}/colab-index
        run: |
          git config user.name "github-actions[bot]"
          git config user.email "github-actions[bot]@users.noreply.github.com"
          git --work-tree=work/site/colab add --all
          commit=$(git commit-tree -m "Generate the Colab edition from $GITHUB_SHA" "$(git write-tree)")
          git push --force origin "$commit:refs/heads/colab"
      - uses: actions/upload-pages-artifact@v4
        with:
          path: work/site
      - id: pages
        uses: actions/deploy-pages@v4
