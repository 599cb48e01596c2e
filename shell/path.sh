# shellcheck shell=sh
# Puts the shims first on PATH, once. For sh, bash and zsh; `tfshim env` fills in the directory.
tfshim_dir=@DIR@
tfshim_rest=:$PATH:
while :; do
  case $tfshim_rest in
    *:"$tfshim_dir":*) tfshim_rest=${tfshim_rest%%:"$tfshim_dir":*}:${tfshim_rest#*:"$tfshim_dir":} ;;
    *) break ;;
  esac
done
export PATH="$tfshim_dir${tfshim_rest%:}"
unset tfshim_dir tfshim_rest
