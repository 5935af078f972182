<?xml version="1.0"?>
<package format="3">
  <name>nav2_msgs</name>
  <version>0.0.0</version>
  <description>The one type of nav2_msgs that the tests need and the rclpy wheels lack.</description>
  <maintainer email="nobody@example.com">dejanav</maintainer>
  <license>Apache-2.0</license>
  <member_of_group>rosidl_interface_packages</member_of_group>
</package>
