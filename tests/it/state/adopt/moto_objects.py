"""Prints the address of each object of stack.tf that moto holds, once for each time that it does.

With addresses as arguments, it first deletes those of their objects that AWS would refuse to create a second time,
as someone does who follows the advice of `tfshim recover`. The endpoint comes from AWS_ENDPOINT_URL.
"""

import os
import sys
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import boto3

Delete = Callable[[], Any]

endpoint = os.environ["AWS_ENDPOINT_URL"]
ec2, iam, s3, dynamodb = (
    boto3.client(name, endpoint_url=endpoint, region_name="us-east-1") for name in ["ec2", "iam", "s3", "dynamodb"]
)


def tagged(items: list[dict[str, Any]]) -> Iterator[tuple[str, dict[str, Any]]]:
    for item in items:
        yield from ((tag["Value"], item) for tag in item.get("Tags", []) if tag["Key"] == "Address")


def delete_gateway(gateway: dict[str, Any]) -> None:
    for attachment in gateway["Attachments"]:
        ec2.detach_internet_gateway(InternetGatewayId=gateway["InternetGatewayId"], VpcId=attachment["VpcId"])
    ec2.delete_internet_gateway(InternetGatewayId=gateway["InternetGatewayId"])


def network() -> Iterator[tuple[str, Delete | None]]:
    for address, _ in tagged(ec2.describe_vpcs()["Vpcs"]):
        yield address, None
    for address, gateway in tagged(ec2.describe_internet_gateways()["InternetGateways"]):
        yield address, partial(delete_gateway, gateway)
    subnets = {subnet["SubnetId"]: address for address, subnet in tagged(ec2.describe_subnets()["Subnets"])}
    for subnet_id, address in subnets.items():
        yield address, partial(ec2.delete_subnet, SubnetId=subnet_id)
    for address, table in tagged(ec2.describe_route_tables()["RouteTables"]):
        yield address, None
        for block in (route["DestinationCidrBlock"] for route in table["Routes"] if route["GatewayId"] != "local"):
            delete = partial(ec2.delete_route, RouteTableId=table["RouteTableId"], DestinationCidrBlock=block)
            yield f"aws_route.out[{block.split('.')[2]}]", delete
        for link in table["Associations"]:
            delete = partial(ec2.disassociate_route_table, AssociationId=link["RouteTableAssociationId"])
            yield subnets[link["SubnetId"]].replace("aws_subnet", "aws_route_table_association"), delete
    for address, group in tagged(ec2.describe_security_groups()["SecurityGroups"]):
        yield address, None
        for rule in group["IpPermissions"]:
            delete = partial(ec2.revoke_security_group_ingress, GroupId=group["GroupId"], IpPermissions=[rule])
            yield f"aws_security_group_rule.in[{rule['FromPort'] - 8000}]", delete


def data() -> Iterator[tuple[str, Delete | None]]:
    for policy in iam.list_policies(Scope="Local")["Policies"]:
        yield f"aws_iam_policy.data[{policy['PolicyName'][len('data')]}]", None
    for role in (role["RoleName"] for role in iam.list_roles()["Roles"]):
        number = int(role[len("app")])
        yield f"aws_iam_role.app[{number}]", None
        for policy in iam.list_attached_role_policies(RoleName=role)["AttachedPolicies"]:
            yield f"aws_iam_role_policy_attachment.data[{2 * int(policy['PolicyName'][len('data')]) + number}]", None
    for bucket in s3.list_buckets()["Buckets"]:
        if bucket["Name"].startswith("files-"):
            yield "aws_s3_bucket.files", None
    if "orders" in dynamodb.list_tables()["TableNames"]:
        yield "aws_dynamodb_table.orders", partial(dynamodb.delete_table, TableName="orders")


for address, delete in [*network(), *data()]:
    if delete and address in sys.argv[1:]:
        delete()
    else:
        print(address)
