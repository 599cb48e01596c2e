# Stands in for a database, which is replaced when its name changes.
resource "terraform_data" "orders_db" {
  triggers_replace = { db_name = "orders" }
}
