<mujoco model="puck">
  <option timestep="0.005" integrator="implicitfast"/>
  <visual><global elevation="-60" azimuth="90"/></visual>
  <worldbody>
    <light pos="0 0 2"/>
    <geom name="table" type="plane" size="0.5 0.5 0.1" rgba="0.9 0.9 0.9 1" friction="0.5"/>
    <body name="hand" pos="0 0 0.025">
      <joint name="hand_x" type="slide" axis="1 0 0" range="-0.5 0.5"/>
      <joint name="hand_y" type="slide" axis="0 1 0" range="-0.5 0.5"/>
      <geom type="sphere" size="0.02" mass="0.5" rgba="0.2 0.3 0.8 1" friction="0.5"/>
    </body>
    <body name="puck" pos="0 0 0.02">
      <freejoint name="puck"/>
      <geom type="cylinder" size="0.05 0.02" mass="0.2" rgba="0.8 0.3 0.2 1" friction="0.5"/>
    </body>
    <body name="goal" mocap="true">
      <site type="cylinder" size="0.05 0.001" rgba="0.2 0.7 0.3 0.6"/>
    </body>
  </worldbody>
  <actuator>
    <velocity name="x" joint="hand_x" kv="30" ctrlrange="-0.4 0.4"/>
    <velocity name="y" joint="hand_y" kv="30" ctrlrange="-0.4 0.4"/>
  </actuator>
</mujoco>
