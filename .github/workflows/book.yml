# Tests every push and pull request, and publishes the default branch.
# Once, in the repository's settings, set the source of Pages to "GitHub Actions".
name: book

on:
  push:
  pull_request:

permissions:
  contents: read

concurrency: book-${{ github.ref }}

jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 40
    env:
      CHROMIUM: google-chrome
      REPOSITORY_URL: ${{ github.server_url }}/${{ github.repository }}
      REPOSITORY_BRANCH: ${{ github.event.repository.default_branch }}
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-python@v7
        with:
          python-version: "3.15"
          cache: pip
      - run: make test
      - uses: actions/upload-pages-artifact@v5
        with:
          path: _build/html
      - uses: actions/upload-artifact@v7
        with:
          name: colab
          path: _build/html/notebooks/*.ipynb

  publish:
    if: github.event_name == 'push' && github.ref_name == github.event.repository.default_branch
    needs: test
    runs-on: ubuntu-24.04
    permissions:
      contents: write
      id-token: write
      pages: write
    environment:
      name: github-pages
      url: ${{ steps.pages.outputs.page_url }}
    steps:
      - id: pages
        uses: actions/deploy-pages@v5
      - uses: actions/checkout@v7
      - run: git switch --orphan colab
      - uses: actions/download-artifact@v8
        with:
          name: colab
      - name: Replace the branch that the Colab buttons open
        run: |
          git config user.name "github-actions[bot]"
          git config user.email "github-actions[bot]@users.noreply.github.com"
          git add -- *.ipynb
          git commit --message "Publish the chapters of $GITHUB_SHA for Colab"
          git push --force origin colab
