resource "random_password" "database" {
  length  = 40
  special = false # It goes in a URL.
}

resource "aws_db_subnet_group" "this" {
  name       = var.name
  subnet_ids = local.private_subnets
}

resource "aws_security_group" "database" {
  name   = "${var.name}-database"
  vpc_id = aws_vpc.this.id
}

resource "aws_vpc_security_group_ingress_rule" "database" {
  security_group_id            = aws_security_group.database.id
  referenced_security_group_id = local.cluster_security_group
  ip_protocol                  = "tcp"
  from_port                    = 5432
  to_port                      = 5432
}

resource "aws_db_instance" "this" {
  identifier     = var.name
  engine         = "postgres"
  engine_version = "17"
  instance_class = var.database_class
  multi_az       = true # A failover must end within the setting node_lease, or sandboxes freeze.

  # CreateDBInstance, in the RDS API Reference, refuses reserved words without listing them. SQL-92
  # reserves SPACE: see the appendix "SQL Key Words" of PostgreSQL's manual.
  db_name  = "sandboxes"
  username = "spaceserver"
  password = random_password.database.result

  db_subnet_group_name   = aws_db_subnet_group.this.name
  vpc_security_group_ids = [aws_security_group.database.id]

  storage_type          = "gp3"
  storage_encrypted     = true
  allocated_storage     = 20
  max_allocated_storage = 200

  backup_retention_period = 7
  deletion_protection     = var.protect_data
  skip_final_snapshot     = true

  # A change to either name would replace the database with an empty one.
  lifecycle {
    ignore_changes = [db_name, username]
  }

  # So that a destroy which the protection stops leaves the key to these records in the state.
  depends_on = [random_password.cluster_key]
}
