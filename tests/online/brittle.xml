<mujoco>
  <option timestep="0.005" gravity="0 0 0"/>
  <worldbody>
    <body>
      <joint name="slider" type="slide" axis="1 0 0" damping="10"/>
      <geom size="0.05" mass="1" contype="0" conaffinity="0"/>
    </body>
    <body>
      <joint name="spring" type="slide" axis="0 1 0"/>
      <geom size="0.05" mass="1" contype="0" conaffinity="0"/>
    </body>
  </worldbody>
  <actuator>
    <motor joint="slider" gear="20" ctrlrange="-1 1"/>
    <!-- A spring whose stiffness is the control. In most of its range, the time step is too long. -->
    <general joint="spring" gaintype="affine" gainprm="0 -4e6 0" ctrlrange="0 1"/>
  </actuator>
</mujoco>
