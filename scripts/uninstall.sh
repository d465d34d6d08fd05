#!/usr/bin/env bash
# Removes the files that were installed under the given prefix, or under that within DESTDIR, and no others.
set -euo pipefail
prefix=${1:?usage: uninstall.sh PREFIX}
root=${DESTDIR:-}$(realpath --canonicalize-missing --no-symlinks -- "${prefix/#\~\//$HOME/}")
list=$root/share/tenon/installed-files.txt
if [ ! -f "$list" ]; then
    echo "Found no installation to remove: there is no $list. Give the PREFIX that it was installed with." >&2
    exit 1
fi

mapfile -t files <"$list"
cd "$root"
for file in "${files[@]}"; do
    rm -f -- "$file"
    # Tenon's own folders go once they are empty. Shared ones, such as bin, stay.
    folder=$(dirname -- "$file")
    while [[ /$folder/ == */tenon/* ]] && rmdir -- "$folder" 2>/dev/null; do
        folder=$(dirname -- "$folder")
    done
done
echo "Removed Tenon from $root"
