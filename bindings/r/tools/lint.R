# Fails if lintr finds anything. Undefined names are left to R CMD check, which sees the functions made from the table.

findings <- lintr::lint_dir(".")
print(findings)
quit(status = length(findings) > 0)
