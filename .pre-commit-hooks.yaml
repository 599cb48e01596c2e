- id: tfshim-providers-check
  name: Terraform lock files are complete
  description: Finds lock files that are invalid, or lack signed hashes or a configured platform. Needs tfshim on PATH.
  entry: tfshim providers check --verify --recursive
  language: system
  files: (^|/)(\.terraform\.lock\.hcl|\.tfshim\.toml)$
  require_serial: true
