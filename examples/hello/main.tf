# Needs no cloud account and no provider download.
terraform {
  required_version = ">= 1.4"
}

resource "terraform_data" "greeting" {
  input = "Hello"
}

resource "terraform_data" "name" {
  input = "world"
}

output "message" {
  value = "${terraform_data.greeting.output}, ${terraform_data.name.output}!"
}
