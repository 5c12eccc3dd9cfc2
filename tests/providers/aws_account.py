"""Instances and groups in moto, behind a recorder: a reboot leaves no trace in moto itself."""

import os
from contextlib import contextmanager
from urllib.parse import parse_qsl
from uuid import uuid4

import boto3

from autoheal.plugin.testing._proxy import Proxy
from tests.support.drivers import node

REGION, ZONE = "eu-west-1", "eu-west-1a"
SECRET_KEY, SESSION_TOKEN = "dummy-secret-key", "dummy-session-token"


def mutates(request):
    return b"Action=Describe" not in request.body


def node_of(instance, **fields):
    return node(f"node-{instance}", f"aws:///{ZONE}/{instance}", **fields)


def instance_of(target):
    return target.provider_id.rpartition("/")[2]


class Account:
    @classmethod
    @contextmanager
    def opened(cls, moto_url):
        with Proxy(moto_url, mutates).running() as recorder:
            yield cls(moto_url, recorder)

    def __init__(self, moto_url, recorder):
        self.recorder = recorder
        self.environment = {
            "AWS_ENDPOINT_URL": recorder.url,
            "AWS_ACCESS_KEY_ID": "dummy",
            "AWS_SECRET_ACCESS_KEY": SECRET_KEY,
            "AWS_SESSION_TOKEN": SESSION_TOKEN,
            "AWS_EC2_METADATA_DISABLED": "true",
            "AWS_CONFIG_FILE": os.devnull,
            "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
        }
        session = boto3.Session("dummy", "dummy", region_name=REGION)
        self.ec2 = session.client("ec2", endpoint_url=moto_url)
        self.autoscaling = session.client("autoscaling", endpoint_url=moto_url)

    def lone_instance(self, kind="m5.large"):
        found = self.ec2.run_instances(ImageId="ami-12345678", InstanceType=kind, MinCount=1, MaxCount=1)
        return found["Instances"][0]["InstanceId"]

    def group(self, size=2):
        name = f"workers-{uuid4().hex[:8]}"
        self.autoscaling.create_launch_configuration(
            LaunchConfigurationName=name, ImageId="ami-12345678", InstanceType="m5.large"
        )
        self.autoscaling.create_auto_scaling_group(
            AutoScalingGroupName=name,
            LaunchConfigurationName=name,
            MinSize=0,
            MaxSize=5,
            DesiredCapacity=size,
            AvailabilityZones=[ZONE],
        )
        return name, self.members(name)

    def members(self, group):
        found = self.autoscaling.describe_auto_scaling_groups(AutoScalingGroupNames=[group])
        return [each["InstanceId"] for each in found["AutoScalingGroups"][0]["Instances"]]

    def state(self, instance):
        found = self.ec2.describe_instances(InstanceIds=[instance])
        return found["Reservations"][0]["Instances"][0]["State"]["Name"]

    def actions(self, instance=""):
        sent = [dict(parse_qsl(each.body.decode())) for each in self.recorder.mutations]
        return [each["Action"] for each in sent if not instance or instance in each.values()]
