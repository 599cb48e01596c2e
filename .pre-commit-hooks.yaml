- id: tfshim-providers-check
  name: Terraform lock files are complete
  description: Finds lock files that lack signed hashes or a configured platform. Needs tfshim on PATH.
  entry: tfshim providers check --recursive
  language: system
  files: (^|/)(\.terraform\.lock\.hcl|\.tfshim\.toml)$
  pass_filenames: false
