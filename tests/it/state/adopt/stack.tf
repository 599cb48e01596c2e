# Forty resources. Each carries its own address in a tag or a name, or is known by its settings; see moto_objects.py.

resource "aws_vpc" "main" {
  cidr_block = "10.0.0.0/16"
  tags       = { Address = "aws_vpc.main" }
}

resource "aws_internet_gateway" "main" {
  vpc_id = aws_vpc.main.id
  tags   = { Address = "aws_internet_gateway.main" }
}

resource "aws_subnet" "net" {
  count      = 6
  vpc_id     = aws_vpc.main.id
  cidr_block = "10.0.${count.index}.0/24"
  tags       = { Address = "aws_subnet.net[${count.index}]" }
}

resource "aws_route_table" "net" {
  count  = 3
  vpc_id = aws_vpc.main.id
  tags   = { Address = "aws_route_table.net[${count.index}]" }
}

resource "aws_route" "out" {
  count                  = 3
  route_table_id         = aws_route_table.net[count.index].id
  destination_cidr_block = "172.16.${count.index}.0/24"
  gateway_id             = aws_internet_gateway.main.id
}

resource "aws_route_table_association" "net" {
  count          = 6
  subnet_id      = aws_subnet.net[count.index].id
  route_table_id = aws_route_table.net[count.index % 3].id
}

resource "aws_security_group" "app" {
  count       = 2
  name_prefix = "app-"
  vpc_id      = aws_vpc.main.id
  tags        = { Address = "aws_security_group.app[${count.index}]" }
}

resource "aws_security_group_rule" "in" {
  count             = 6
  type              = "ingress"
  security_group_id = aws_security_group.app[count.index % 2].id
  protocol          = "tcp"
  from_port         = 8000 + count.index
  to_port           = 8000 + count.index
  cidr_blocks       = count.index < 3 ? [aws_subnet.net[count.index].cidr_block] : ["10.1.0.0/24", "10.2.0.0/24"]
}

resource "aws_iam_role" "app" {
  count       = 2
  name_prefix = "app${count.index}-"
  assume_role_policy = jsonencode({
    Version   = "2012-10-17"
    Statement = [{ Effect = "Allow", Action = "sts:AssumeRole", Principal = { Service = "ec2.amazonaws.com" } }]
  })
}

resource "aws_iam_policy" "data" {
  count       = 2
  name_prefix = "data${count.index}-"
  policy = jsonencode({
    Version = "2012-10-17"
    Statement = [{
      Effect   = "Allow"
      Action   = ["s3:GetObject", "dynamodb:GetItem"][count.index]
      Resource = count.index == 0 ? "${aws_s3_bucket.files.arn}/*" : aws_dynamodb_table.orders.arn
    }]
  })
}

resource "aws_iam_role_policy_attachment" "data" {
  count      = 4
  role       = aws_iam_role.app[count.index % 2].name
  policy_arn = aws_iam_policy.data[floor(count.index / 2)].arn
}

resource "aws_s3_bucket" "files" {
  bucket_prefix = "files-"
}

resource "aws_s3_bucket_versioning" "files" {
  bucket = aws_s3_bucket.files.id
  versioning_configuration { status = "Enabled" }
}

resource "aws_s3_bucket_public_access_block" "files" {
  bucket            = aws_s3_bucket.files.id
  block_public_acls = true
}

resource "aws_dynamodb_table" "orders" {
  name         = "orders"
  billing_mode = "PAY_PER_REQUEST"
  hash_key     = "id"
  attribute {
    name = "id"
    type = "S"
  }
}
