# Color and depth alone: DETR, OWL-ViT and SigLIP find the objects, and DINOv2 describes the places.
extends: default
environment:
  sensors: [color, depth]
  furniture: models
  camera: {width: 640, height: 480}
perception:
  use: dinov2
  objects: {use: detector}
# A box's points may begin a little before its object.
policy: {reach_margin: 0.08}
