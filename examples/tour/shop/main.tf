resource "local_file" "orders" {
  filename = "cloud/orders"
  content  = "orders"
}

resource "local_file" "db" {
  filename = "cloud/database"
  content  = "customers"
}
