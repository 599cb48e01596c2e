# Puts the shims first on PATH, once. `tfshim env` fills in the directory.
while set -l tfshim_at (contains --index -- @DIR@ $PATH)
    set -e PATH[$tfshim_at]
end
set -gx PATH @DIR@ $PATH
