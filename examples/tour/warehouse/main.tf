variable "seconds" {
  description = "How long the cluster takes to create."
  default     = 120
}

resource "terraform_data" "network" {}

resource "terraform_data" "cluster" {
  depends_on = [terraform_data.network]

  provisioner "local-exec" {
    command = "sleep ${var.seconds}"
  }
}
