#!/usr/bin/env bash
# Draws the README's picture from the stopped apply in the tour's output.
#   examples/tour.sh | scripts/picture.sh           rewrites the picture
#   examples/tour.sh | scripts/picture.sh --check   fails if the picture shows anything else
set -euo pipefail
cd "$(dirname "$0")/.."
picture=docs/stopped-apply.svg

die() {
  echo "scripts/picture.sh: $*" >&2
  exit 1
}

# The first command that was stopped, and its output from the plan's summary on.
excerpt() {
  sed -E 's|(/private)?/tmp/tfshim-tour\.[A-Za-z0-9]*|~|g' | awk '
    is_found { next }
    /^(\$|#|==) / {
      if (text ~ /TFSHIM_ACCEPT=/) { is_found = 1; next }
      command = $0; text = ""
    }
    /^Plan: / || text != "" { text = text $0 "\n" }
    END {
      if (text !~ /TFSHIM_ACCEPT=/) exit 1
      sub(/\n+$/, "", text)
      gsub(/\n\n\n+/, "\n\n", text)
      print command "\n...\n" text
    }'
}

draw() {
  awk '
    function escaped(text) {
      gsub(/&/, "\\&amp;", text); gsub(/</, "\\&lt;", text); gsub(/>/, "\\&gt;", text)
      return text
    }
    { lines[NR] = $0; if (length($0) > columns) columns = length($0) }
    END {
      width = int(columns * 8.5) + 40; height = NR * 20 + 32
      printf "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"%d\" height=\"%d\" viewBox=\"0 0 %d %d\">\n", width, height, width, height
      print "<rect width=\"100%\" height=\"100%\" rx=\"8\" fill=\"#161b22\"/>"
      print "<g font-family=\"ui-monospace, Menlo, Consolas, monospace\" font-size=\"14\" fill=\"#e6edf3\">"
      for (row = 1; row <= NR; row++) {
        line = escaped(lines[row])
        if (line == "") continue
        sub(/^\$ .*|^Plan:/, "<tspan font-weight=\"bold\">&</tspan>", line)
        sub(/^tfshim:/, "<tspan font-weight=\"bold\" fill=\"#e3b341\">&</tspan>", line)
        printf "<text x=\"20\" y=\"%d\" xml:space=\"preserve\">%s</text>\n", row * 20 + 10, line
      }
      print "</g>\n</svg>"
    }'
}

# The code is tied to the state, which the tour makes anew each time.
without_code() {
  sed -E 's/TFSHIM_ACCEPT=[A-Za-z0-9-]+/TFSHIM_ACCEPT=CODE/g'
}

drawn=$(excerpt | draw) || die "the input has no stopped apply; give it the output of examples/tour.sh"
case ${1:-} in
  '') echo "$drawn" >"$picture" ;;
  --check)
    diff <(without_code <"$picture") <(without_code <<<"$drawn") >&2 ||
      die "$picture is stale; run: examples/tour.sh | scripts/picture.sh"
    ;;
  *) die "the only option is --check" ;;
esac
