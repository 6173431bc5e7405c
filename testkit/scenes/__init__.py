"""Generated trail-camera scenes, on which the teaching model was trained."""
